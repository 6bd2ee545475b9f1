"""From what runs record to advice: `azsup why`, `azsup tune` and `azsup doctor`."""
