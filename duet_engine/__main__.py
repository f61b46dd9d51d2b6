from duet_engine.cli import main

main()
