import json
import subprocess
import sys

from modeling_rscap.app.cli import main
from tests.data.helpers import write_authors_layout


def test_check_and_export_agree(tmp_path, capsys):
    folder, out = str(write_authors_layout(tmp_path / "tiles")), str(tmp_path / "out")
    assert main(["data", "check", folder, "--json"]) == 0
    original = json.loads(capsys.readouterr().out)
    assert (original["splits"], original["problems"]) == ({"train": 8, "validation": 2, "test": 2}, [])
    assert main(["data", "export", folder, "--output_dir", out]) == 0
    capsys.readouterr()
    assert main(["data", "check", out, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == original


def test_check_lists_the_problems_and_fails(tmp_path, capsys):
    write_authors_layout(tmp_path)
    (tmp_path / "imgs/1.tif").unlink()
    (tmp_path / "imgs/2.tif").write_text("not an image")
    assert main(["data", "check", str(tmp_path), "--protocol", "random", "--split_seed", "4"]) == 1
    printed = capsys.readouterr().out
    assert "random split with seed 4" in printed
    assert "error: missing images: 1\n  '1.tif'" in printed
    assert "error: unreadable images: 1\n  '2.tif'" in printed


def test_check_imports_neither_torch_nor_datasets(tmp_path):
    code = (
        "import sys; from modeling_rscap.app.cli import main; status = main(sys.argv[1:]);"
        "sys.exit(status or any(name in sys.modules for name in ('torch', 'datasets')))"
    )
    command = [sys.executable, "-c", code, "data", "check", write_authors_layout(tmp_path)]
    assert subprocess.run(command, capture_output=True).returncode == 0
