"""For the test that the race checker misses none of the examples' waits."""

def without_wait(name, src, index):
    """Generates `<name>.cc`: `src` with one of its waits blanked, so that lines keep their numbers.

    Args:
      name: The stem of the file's name.
      src: A source file.
      index: Which of the lines that call WaitFor or Synchronize to blank, from 1.
    """
    native.genrule(
        name = name + "_source",
        testonly = True,
        srcs = [src],
        outs = [name + ".cc"],
        cmd = "awk '/(WaitFor|Synchronize)[(]/ && ++n == %d { $$0 = \"\" } 1' $< >$@" % index,
    )
