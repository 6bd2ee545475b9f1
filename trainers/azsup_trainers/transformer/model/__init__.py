"""The network, and the operations that it is made of on each kind of device."""
