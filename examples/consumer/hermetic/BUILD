exports_files(["toolkit.BUILD"])
