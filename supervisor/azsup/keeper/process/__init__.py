"""An attempt's processes: starting, finding, pausing and stopping them."""
