import shutil

from tiercheck.stores.fingerprints import files_under


def test_a_folder_that_is_deleted_during_the_search_is_passed_over(tmp_path):
    for name in ("top.log", "deleted/0.log", "kept/0.log"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = files_under(tmp_path)
    assert next(found) == tmp_path / "top.log"
    shutil.rmtree(tmp_path / "deleted")
    assert list(found) == [tmp_path / "kept/0.log"]
