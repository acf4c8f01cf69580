// How the realigning kernel shares a product among the clusters of a card.
//
// The output is cut into tiles, and k into steps. A job is a range of steps of one tile, and the
// clusters take the jobs in turn, a wave at a time. Where whole tiles would leave clusters idle,
// every tile is cut along k into shares, and the shares of the last wave are cut again. The jobs of
// a wave then still read the same range of k at the same time, and so find it in the cache.
//
// A job that is a whole tile may write the output. Any other leaves float32 partial sums in
// scratch, which a second kernel adds in a fixed order.

#pragma once

#include <algorithm>
#include <cstdint>

namespace sluice::cuda {

struct Schedule {
  static constexpr int kTileRows = 256;
  static constexpr int kTileColumns = 256;
  static constexpr int kStepTerms = 64;

  struct Corner {
    int row;
    int column;
  };

  struct Job {
    int tile;
    int first_step;
    int end_step;
  };

  constexpr int tiles() const { return row_tiles * column_tiles; }
  constexpr int shares() const { return tiles() * shares_per_tile; }
  constexpr int uncut_shares() const { return shares() - cut_shares; }
  constexpr int jobs() const { return uncut_shares() + cut_shares * jobs_per_cut_share; }
  constexpr uint64_t scratch_bytes() const {
    return sizeof(float) * kTileRows * kTileColumns * static_cast<uint64_t>(jobs() - writing_jobs);
  }

  // Tiles are numbered across a band of the output's shorter side, and then along the band.
  constexpr Corner CornerOf(int tile) const {
    const int length = std::max(row_tiles, column_tiles);
    const int band_start = tile / (band_tiles * length) * band_tiles;
    const int width = std::min(band_tiles, std::min(row_tiles, column_tiles) - band_start);
    const int across = band_start + (tile - band_start * length) % width;
    const int along = (tile - band_start * length) / width;
    return row_tiles <= column_tiles ? Corner{across * kTileRows, along * kTileColumns}
                                     : Corner{along * kTileRows, across * kTileColumns};
  }

  constexpr Job JobAt(int index) const {
    if (index < uncut_shares()) {
      return Cut({index % tiles(), 0, steps}, index / tiles(), shares_per_tile);
    }
    const int share = uncut_shares() + (index - uncut_shares()) % cut_shares;
    return Cut(Cut({share % tiles(), 0, steps}, share / tiles(), shares_per_tile),
               (index - uncut_shares()) / cut_shares, jobs_per_cut_share);
  }

  // Calls `visit` with the index of each of a tile's jobs.
  template <typename Visit>
  constexpr void ForEachJobOf(int tile, Visit visit) const {
    for (int share = tile; share < shares(); share += tiles()) {
      const int count = share < uncut_shares() ? 1 : jobs_per_cut_share;
      for (int i = 0; i < count; ++i) visit(share + i * cut_shares);
    }
  }

  int row_tiles = 1;
  int column_tiles = 1;
  int steps = 1;
  int band_tiles = 1;
  int shares_per_tile = 1;
  // So many of the last shares are cut again. No job is empty.
  int cut_shares = 0;
  int jobs_per_cut_share = 1;
  // So many of the first jobs write the output. They are the tiles of the same numbers.
  int writing_jobs = 0;

 private:
  static constexpr Job Cut(Job job, int index, int count) {
    const int each = (job.end_step - job.first_step) / count;
    const int longer = (job.end_step - job.first_step) % count;
    const int first = job.first_step + index * each + std::min(index, longer);
    return {job.tile, first, first + each + (index < longer ? 1 : 0)};
  }
};

}  // namespace sluice::cuda
