uri: null # null uses MLFLOW_TRACKING_URI, or else sqlite:///mlflow.db
experiment: null # null uses litepick/<model name>
register_as: null # the name of a registered model; each published bundle becomes a version of it
