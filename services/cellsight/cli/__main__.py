from cellsight.cli.main import main

main()
