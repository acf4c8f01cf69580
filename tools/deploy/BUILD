exports_files(["pack"])
