from topohand.cli import main

main()
