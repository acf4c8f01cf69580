#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/base/casts.h"
#include "gtest/gtest.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/conformance/kernels.h"
#include "stream_executor/conformance/kernels_fatbin.h"
#include "stream_executor/float16.h"
#include "stream_executor/float8.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/module.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::conformance {
namespace {

class SmallFloatConformance : public test::DeviceTest {
 protected:
  template <typename From, typename To>
  std::vector<To> ConvertOnDevice(const std::string& name, const std::vector<From>& values) {
    auto from = Upload(values);
    auto to = Upload(std::vector<To>(values.size()));
    [&] {
      ASSERT_OK_AND_ASSIGN(const Module module, executor_->LoadModule(KernelsFatbin()));
      ASSERT_OK_AND_ASSIGN(const auto kernel, module.GetKernel(name, Convert<From, To>));
      ASSERT_OK(stream_->Launch(kernel, LaunchConfig::ForElements(values.size()), from, to,
                                values.size()));
    }();
    return Download(to);
  }

  template <typename T>
  void ExpectTheHostsBits(const std::string& type) {
    // Every sign and exponent, NaNs too, at each format's ties and on both sides of them.
    std::vector<float> floats;
    for (uint32_t high = 0; high <= 0xffff; ++high) {
      for (const uint32_t low : {0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x8000, 0x8001, 0xffff}) {
        floats.push_back(absl::bit_cast<float>((high << 16) | low));
      }
    }
    const std::vector<T> narrowed = ConvertOnDevice<float, T>("FloatTo" + type, floats);
    for (size_t i = 0; i < floats.size(); ++i) {
      ASSERT_EQ(narrowed[i].bits, T(floats[i]).bits) << absl::bit_cast<uint32_t>(floats[i]);
    }

    std::vector<T> every_value(size_t{1} << (8 * sizeof(T)));
    for (size_t i = 0; i < every_value.size(); ++i) every_value[i].bits = i;
    const std::vector<float> widened = ConvertOnDevice<T, float>(type + "ToFloat", every_value);
    for (size_t i = 0; i < every_value.size(); ++i) {
      ASSERT_EQ(absl::bit_cast<uint32_t>(widened[i]),
                absl::bit_cast<uint32_t>(static_cast<float>(every_value[i])))
          << i;
    }
  }
};

TEST_F(SmallFloatConformance, Half) { ExpectTheHostsBits<Half>("Half"); }
TEST_F(SmallFloatConformance, BFloat16) { ExpectTheHostsBits<BFloat16>("BFloat16"); }
TEST_F(SmallFloatConformance, Float8E4M3) { ExpectTheHostsBits<Float8E4M3>("E4M3"); }
TEST_F(SmallFloatConformance, Float8E5M2) { ExpectTheHostsBits<Float8E5M2>("E5M2"); }

}  // namespace
}  // namespace sluice::conformance
