cmake_minimum_required(VERSION 3.18)
project(edgekit_predict CXX)

find_package(nlohmann_json 3 REQUIRED)
# ONNX Runtime's distributions lay their headers out in different ways.
find_path(ORT_HEADERS onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ORT_LIBRARY onnxruntime REQUIRED)
find_path(STB_HEADERS stb_image.h PATH_SUFFIXES stb REQUIRED)

add_executable(predict predict.cpp)
target_compile_features(predict PRIVATE cxx_std_17)
target_include_directories(predict SYSTEM PRIVATE ${ORT_HEADERS} ${STB_HEADERS})
target_link_libraries(predict PRIVATE ${ORT_LIBRARY} nlohmann_json::nlohmann_json)
# ONNX Runtime may bring a newer C++ library than the compiler's.
target_link_options(predict PRIVATE LINKER:--allow-shlib-undefined)
