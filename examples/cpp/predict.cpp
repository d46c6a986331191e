// Prints what a model finds in an image, as `edgekit predict --json` does. docs/model.md explains each step.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>

using nlohmann::json;
using Box = std::array<float, 4>;  // x1, y1, x2, y2

constexpr float kDefaultThreshold = 0.3f, kOverlap = 0.5f, kBackground = 0.02f;

struct Image {
  int width, height;  // Before padding.
  std::array<int64_t, 4> shape;
  std::vector<uint8_t> pixels;
};

struct Detection {
  Box box;
  float score;
  std::string label;
};

// Pads by repeating the last column and row, since a flat border would look like an edge of copper.
Image ReadPadded(const std::string& path, int channels, int multiple) {
  if (stbi_is_16_bit(path.c_str())) throw std::runtime_error(path + ": this example reads only 8-bit images");
  int width, height, stored;
  std::unique_ptr<uint8_t, void (*)(void*)> rgb(stbi_load(path.c_str(), &width, &height, &stored, 3), stbi_image_free);
  if (!rgb) throw std::runtime_error(path + ": " + stbi_failure_reason());

  auto padded = [&](int side) { return (side + multiple - 1) / multiple * multiple; };
  Image image{width, height, {1, padded(height), padded(width), channels}, {}};
  for (int y = 0; y < padded(height); ++y) {
    for (int x = 0; x < padded(width); ++x) {
      const uint8_t* pixel = rgb.get() + 3 * (size_t(std::min(y, height - 1)) * width + std::min(x, width - 1));
      if (channels == 3) {
        image.pixels.insert(image.pixels.end(), pixel, pixel + 3);
      } else {
        image.pixels.push_back(std::lround(0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2]));
      }
    }
  }
  return image;
}

float Area(const Box& box) { return std::max(box[2] - box[0], 0.f) * std::max(box[3] - box[1], 0.f); }

float Iou(const Box& a, const Box& b) {
  float shared = Area({std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return shared / std::max(Area(a) + Area(b) - shared, 1e-9f);
}

// Non-maximum suppression within one class, in which the suppressed boxes vote on where the survivor lies.
std::vector<Detection> Suppress(std::vector<Detection> left, float threshold) {
  std::stable_sort(left.begin(), left.end(), [](auto& a, auto& b) { return a.score > b.score; });
  std::vector<Detection> kept;
  while (!left.empty() && left.front().score >= threshold) {
    Detection best = left.front();
    auto voters_end =
        std::stable_partition(left.begin() + 1, left.end(), [&](auto& each) { return Iou(best.box, each.box) > kOverlap; });
    std::array<double, 4> sums{};
    double total = 0;
    for (auto voter = left.begin(); voter != voters_end; ++voter) {
      double weight = std::max(voter->score - best.score / 2, 0.f);
      for (int edge = 0; edge < 4; ++edge) sums[edge] += weight * voter->box[edge];
      total += weight;
    }
    for (int edge = 0; edge < 4; ++edge) best.box[edge] = sums[edge] / total;
    kept.push_back(best);
    left.erase(left.begin(), voters_end);
  }
  return kept;
}

// A NaN reaches no threshold, so a broken model would otherwise find every board good.
const float* Finite(const Ort::Value& output) {
  const float* values = output.GetTensorData<float>();
  const float* end = values + output.GetTensorTypeAndShapeInfo().GetElementCount();
  if (!std::all_of(values, end, [](float value) { return std::isfinite(value); })) {
    throw std::runtime_error("the model's output is not finite");
  }
  return values;
}

std::vector<Detection> Predict(Ort::Session& session, const json& manifest, Image& image) {
  auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  auto input = Ort::Value::CreateTensor(memory, image.pixels.data(), image.pixels.size(), image.shape.data(), 4);
  const char *input_names[] = {"pixels"}, *output_names[] = {"boxes", "scores"};
  auto outputs = session.Run(Ort::RunOptions(), input_names, &input, 1, output_names, 2);
  const float *boxes = Finite(outputs[0]), *scores = Finite(outputs[1]);
  const auto shape = outputs[1].GetTensorTypeAndShapeInfo().GetShape();
  const int64_t cells = shape[1], classes = shape[2];

  std::vector<Detection> found;
  for (int64_t index = 0; index < classes; ++index) {
    const std::string label = manifest.at("classes").at(index);
    const float threshold = manifest.at("thresholds").value(label, kDefaultThreshold);
    std::vector<Detection> candidates;
    for (int64_t cell = 0; cell < cells; ++cell) {
      const float score = scores[cell * classes + index], *box = boxes + 4 * cell;
      if (score >= std::min(threshold, kBackground)) candidates.push_back({{box[0], box[1], box[2], box[3]}, score, label});
    }
    for (Detection& each : Suppress(candidates, threshold)) {
      for (int edge = 0; edge < 4; ++edge) {
        each.box[edge] = std::clamp<float>(each.box[edge], 0, edge % 2 ? image.height : image.width);
      }
      if (Area(each.box) > 0) found.push_back(each);
    }
  }
  std::stable_sort(found.begin(), found.end(), [](auto& a, auto& b) { return a.score > b.score; });
  return found;
}

json ManifestOf(const Ort::Session& session) {
  Ort::AllocatorWithDefaultOptions allocator;
  auto text = session.GetModelMetadata().LookupCustomMetadataMapAllocated("edgekit", allocator);
  if (!text) throw std::runtime_error("edgekit did not export this model");
  json manifest = json::parse(text.get());
  const json& wanted = manifest.at("preprocessing");
  if (manifest.at("format") != 1 || manifest.value("anomaly", false) || wanted.at("golden") || wanted.value("scale", 1.0) != 1) {
    throw std::runtime_error("this example runs only detectors that take one image at its own size");
  }
  return manifest;
}

int main(int count, char** arguments) try {
  if (count < 3) throw std::runtime_error("usage: predict MODEL.onnx IMAGE...");
  setenv("ORT_DISABLE_TELEMETRY", "1", true);
  Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  Ort::Session session(environment, arguments[1], Ort::SessionOptions());
  const json manifest = ManifestOf(session), &wanted = manifest.at("preprocessing");

  json rows = json::array();
  for (const std::string& path : std::vector<std::string>(arguments + 2, arguments + count)) {
    Image image = ReadPadded(path, wanted.at("channels"), wanted.at("multiple"));
    json detections = json::array();
    for (const auto& [box, score, label] : Predict(session, manifest, image)) {
      detections.push_back({{"box", box}, {"score", score}, {"label", label}});
    }
    rows.push_back({{"image", path}, {"detections", detections}});
  }
  std::cout << rows.dump(2) << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
