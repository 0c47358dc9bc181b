import pytest

from litepick.core.errors import TargetError
from litepick.targets.app.job import job_in


def test_a_file_of_the_users_in_the_job_folder_is_not_deleted(tmp_path):
    (tmp_path / "fixture.json").write_text("mine")
    with pytest.raises(TargetError, match=r"did not write .*fixture\.json"), job_in(tmp_path, "1", [], "android", 1):
        pass
    assert (tmp_path / "fixture.json").read_text() == "mine"
