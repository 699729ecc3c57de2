from catfit.cli.main import main

main()
