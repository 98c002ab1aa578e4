"""File I/O, logging, format versions and other helpers without domain logic."""
