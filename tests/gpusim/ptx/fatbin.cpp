#include "ptx/fatbin.h"

#include "core/fault.h"

#include <cstring>
#include <elf.h>
#include <lz4.h>
#include <zstd.h>

namespace gpusim {
namespace {

struct FatbinHeader {
    uint32_t magic;
    uint16_t version;
    uint16_t header_size;
    uint64_t entries_size;
};

struct EntryHeader {
    uint16_t kind;
    uint16_t unknown0;
    uint32_t header_size;
    uint64_t padded_size;
    uint32_t packed_size;
    uint32_t unknown1[2];
    uint32_t architecture;
    uint64_t unknown2;
    uint64_t flags;
    uint64_t unknown3;
    uint64_t unpacked_size;
};

constexpr uint64_t kLz4 = 0x2000;
constexpr uint64_t kZstd = 0x8000;
constexpr uint64_t kOneArchitectureOnly = 0x100000; // the "a" of sm_90a

template <class T>
T read_at(std::string_view bytes, size_t offset) {
    if (offset > bytes.size() || bytes.size() - offset < sizeof(T))
        fail(cudaErrorInvalidKernelImage, "a binary ends in the middle of a record");
    T value;
    memcpy(&value, bytes.data() + offset, sizeof value);
    return value;
}

} // namespace

std::string Image::unpack() const {
    std::string bytes(payload);
    if (flags & (kZstd | kLz4)) {
        bytes.resize(unpacked_size);
        const size_t size =
            flags & kZstd
                ? ZSTD_decompress(bytes.data(), bytes.size(), payload.data(), payload.size())
                : LZ4_decompress_safe(payload.data(), bytes.data(), payload.size(), bytes.size());
        if (size != unpacked_size)
            fail(cudaErrorInvalidKernelImage, "cannot decompress the code for sm_%d", architecture);
    }
    if (kind == Ptx)
        bytes.resize(strlen(bytes.c_str()));
    return bytes;
}

Fatbin::Fatbin(const char *start) {
    const auto header = read_at<FatbinHeader>({start, sizeof(FatbinHeader)}, 0);
    if (header.magic != kFatbinMagic || header.version != 1)
        fail(cudaErrorInvalidKernelImage, "unknown fatbin format (version %d)", header.version);
    size_ = header.header_size + header.entries_size;
    const std::string_view bytes(start, size_);
    for (size_t offset = header.header_size; offset < size_;) {
        const auto entry = read_at<EntryHeader>(bytes, offset);
        const size_t payload = offset + entry.header_size;
        offset = payload + entry.padded_size;
        if (entry.header_size < sizeof entry || offset > size_)
            fail(cudaErrorInvalidKernelImage, "a fatbin entry has an impossible size");
        const size_t length = entry.flags & (kZstd | kLz4) ? entry.packed_size : entry.padded_size;
        images_.push_back({entry.kind, static_cast<int>(entry.architecture), entry.flags,
                           bytes.substr(payload, length), entry.unpacked_size});
    }
}

const Image *Fatbin::best(Image::Kind kind, int architecture) const {
    const auto rank = [](const Image &image) {
        return 2 * image.architecture + ((image.flags & kOneArchitectureOnly) != 0);
    };
    const Image *found = nullptr;
    for (const Image &image : images_) {
        const bool exact_only = kind == Image::Cubin || (image.flags & kOneArchitectureOnly);
        const bool runs =
            exact_only ? image.architecture == architecture : image.architecture <= architecture;
        if (image.kind == kind && runs && (!found || rank(image) > rank(*found)))
            found = &image;
    }
    return found;
}

std::string_view elf_section(std::string_view file, std::string_view name) {
    if (file.substr(0, SELFMAG) != ELFMAG)
        fail(cudaErrorInvalidKernelImage, "not an ELF file");
    const auto header = read_at<Elf64_Ehdr>(file, 0);
    const auto section = [&](size_t index) {
        return read_at<Elf64_Shdr>(file, header.e_shoff + index * header.e_shentsize);
    };
    const std::string_view names = file.substr(section(header.e_shstrndx).sh_offset);
    for (size_t index = 0; index < header.e_shnum; index++)
        if (name == &names.at(section(index).sh_name))
            return file.substr(section(index).sh_offset, section(index).sh_size);
    return {};
}

unsigned register_count(std::string_view cubin, std::string_view kernel) {
    // .nv.info is a list of (format, attribute, 16-bit value); in one format the value is the
    // length of a payload. The register count's payload is (symbol index, count).
    constexpr uint8_t kHasPayload = 4, kRegisterCount = 0x2f;
    const std::string_view info = elf_section(cubin, ".nv.info");
    const std::string_view symbols = elf_section(cubin, ".symtab");
    const std::string_view names = elf_section(cubin, ".strtab");
    for (size_t at = 0; at < info.size(); at += 4) {
        if (read_at<uint8_t>(info, at) != kHasPayload)
            continue;
        if (read_at<uint8_t>(info, at + 1) == kRegisterCount) {
            const size_t symbol = read_at<uint32_t>(info, at + 4) * sizeof(Elf64_Sym);
            if (kernel == &names.at(read_at<Elf64_Sym>(symbols, symbol).st_name))
                return read_at<uint32_t>(info, at + 8);
        }
        at += read_at<uint16_t>(info, at + 2);
    }
    return 0;
}

} // namespace gpusim
