"""What `Survival` needs for strata and for competing causes."""
