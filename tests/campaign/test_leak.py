def test_a_pass_that_leaks_loses_no_case_and_is_told(command, tmp_path):
    (tmp_path / "leak.py").write_text("HOARD = []\ndef run(model):\n    HOARD.append(b'x' * (30 << 20))\n")
    options = (
        "--memory",
        250,
        "--generator",
        "random",
        "--cases",
        25,
        "--seed",
        1,
        "--jobs",
        1,
        "--no-known",
    )
    done = command("fuzz", "--onnx-pass", "leak.py:run", *options, "--out", "run")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "it may leak memory" in " ".join(done.stdout.split())
