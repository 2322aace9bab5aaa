from lastdb_cli.main import main

main()
