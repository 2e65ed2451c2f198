"""The one table of APIs: what each release of torch has, with which parameters."""
