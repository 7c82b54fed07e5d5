from tests.support import list_code_blocks, read_rows, run_shell


def test_the_pipeline_in_the_readme(tmp_path):
    [code] = list_code_blocks("README.md", "python")
    [commands] = (block for block in list_code_blocks("README.md", "sh") if "sales" in block)
    (tmp_path / "sales.py").write_text(code)
    assert "NZ" in run_shell(commands, tmp_path)
    assert read_rows(tmp_path / "out/daily/2026-10-01") == [("NZ", "450")]
