import json
import subprocess
import sys


def test_stored_results_are_read_and_regraded_without_model_libraries(copied):
    script = (
        "import sys; from foreknow.cli import main\n"
        f"folder = {str(copied.path)!r}\n"
        "assert [main(a) for a in (['--help'], ['status', folder])] == [0, 0] and 'numpy' not in sys.modules\n"
        "assert [main(a) for a in (['probe', folder], ['report', folder], ['probe', folder, "
        "'--grader', 'exact'])] == [0] * 3\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert copied.results()["accuracy"] == 0 and copied.manifest["config"]["grader"] == "exact"
    assert "steering" in json.loads((copied.path / "earlier" / "1" / "results.json").read_text())


def test_the_experiments_load_without_the_libraries_that_analyse_and_draw():
    script = (
        "import sys; from foreknow.runner import registry, running; registry.built_in()\n"
        "assert not {'sklearn', 'matplotlib', 'scipy.stats', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
