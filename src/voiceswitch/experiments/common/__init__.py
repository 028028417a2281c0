"""What experiments share: arms, directions, rates and claims."""
