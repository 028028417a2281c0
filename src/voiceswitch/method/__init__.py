"""What experiments share: arms, fitting, controls, effects and claims."""
