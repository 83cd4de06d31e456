"""`rscap caption` behind its flags: many files to rows, in order, across processes and interruptions."""
