from voiceswitch.cli import main

main()
