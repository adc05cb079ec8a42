"""The pipelines. `wheelcheck` exports them."""
