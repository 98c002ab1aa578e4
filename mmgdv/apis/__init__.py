"""One module for each public function: it validates the arguments and calls the lower layers."""
