"""Power-line tracing and register comparison. No module here imports PyTorch.

``mmgdv lines`` starts in `line_layers`, and ``mmgdv compare`` in `comparison`. A *span* is the
wire between two adjacent towers. A *register* is an existing list of towers, and an *entry* is one
tower in it. *Found* towers are those that a detector or a survey reports.
"""
