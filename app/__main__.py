from memorist.cli.main import main

main()
