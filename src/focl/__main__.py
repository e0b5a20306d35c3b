from focl.cli.app import main

main()
