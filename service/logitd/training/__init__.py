"""Table to model and report. Data is seen only as shards to visit and summaries to add up."""
