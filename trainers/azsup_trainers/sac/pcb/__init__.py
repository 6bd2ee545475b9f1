"""PCB placement. Lengths are in mm and angles in degrees; y points down, as in KiCad."""
