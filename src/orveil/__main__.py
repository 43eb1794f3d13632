from orveil.cli import main

main()
