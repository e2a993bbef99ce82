from rulesim.cli.main import main

main()
