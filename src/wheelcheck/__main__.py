from wheelcheck.cli import run

run()
