"""What each site of a chip held, from its picture and its counts."""
