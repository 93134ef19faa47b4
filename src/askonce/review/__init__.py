"""Looking back at traffic: whether two answers agree, and what keeps requests apart."""
