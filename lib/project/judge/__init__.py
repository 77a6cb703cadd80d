"""What the milestones' checks share: checkpoints, a reference model, and a hold on the engine."""
