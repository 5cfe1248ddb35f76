"""The adaptive kernel: windows of nearest neighbors, and peaks joined along ridges."""
