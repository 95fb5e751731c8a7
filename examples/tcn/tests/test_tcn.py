from harness.testing import check_plugin


def test_tcn_satisfies_model_contract():
    check_plugin("models", "tcn", width=16)
