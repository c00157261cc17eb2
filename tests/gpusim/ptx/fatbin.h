// Reads the containers in which nvcc embeds PTX and machine code.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gpusim {

constexpr uint32_t kFatbinMagic = 0xba55ed50;

struct Image {
    enum Kind { Ptx = 1, Cubin = 2 };
    int kind;
    int architecture;
    uint64_t flags;
    std::string_view payload;
    uint64_t unpacked_size;

    std::string unpack() const;
};

class Fatbin {
public:
    // The layout is undocumented, so anything unexpected is a fault.
    explicit Fatbin(const char *start);

    // The image that the driver would take for a device: the newest that is not newer. Or null.
    const Image *best(Image::Kind kind, int architecture) const;

    const std::vector<Image> &images() const { return images_; }
    size_t size() const { return size_; }

private:
    std::vector<Image> images_;
    size_t size_;
};

// Registers a thread, as ptxas recorded them. 0 if the cubin lacks the kernel.
unsigned register_count(std::string_view cubin, std::string_view kernel);

// The named section of a 64-bit ELF file; empty if there is none.
std::string_view elf_section(std::string_view file, std::string_view name);

} // namespace gpusim
