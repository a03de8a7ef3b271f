from torchpatch.cli.main import main

main()
