"""`azsup tune`: short trials that find the fastest settings for this machine."""
