import zipfile

import numpy as np
import pytest

from litepick.core.download_size import download_size


def zipped_size(file):
    with zipfile.ZipFile(file.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(file, "model")
        return archive.getinfo("model").compress_size


@pytest.mark.parametrize(("estimate", "tolerance"), [(False, 0.001), (True, 0.01)])
def test_it_is_the_size_in_a_zip_file(tmp_path, estimate, tolerance):
    weights = np.random.default_rng(0).normal(size=2_500_000).astype("float32")
    weights[:500_000] = 0
    weights.tofile(file := tmp_path / "model.bin")
    assert download_size(file, estimate=estimate) == pytest.approx(zipped_size(file), rel=tolerance)


def test_a_folder_counts_all_of_its_files(tmp_path):
    (package := tmp_path / "model.mlpackage" / "Data").mkdir(parents=True)
    (package / "empty").touch()
    (package / "weights").write_bytes(np.random.default_rng(0).bytes(5000))
    (package.parent / "Manifest.json").write_text("{}" * 5000)
    assert 5000 < download_size(package.parent) < 5200
