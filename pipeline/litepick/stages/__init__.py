"""One module for each stage of dvc.yaml. Each reads its config, puts its steps together and writes its files."""
