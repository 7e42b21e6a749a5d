from skillhost.cli import main

main(prog_name="skillhost")
