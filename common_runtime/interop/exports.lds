{
  global: sluice_*;
  local: *;
};
