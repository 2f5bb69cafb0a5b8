from pcquery.cli import run

run()
