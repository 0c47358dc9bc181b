// MARK: - The device

import Foundation
import os

extension LitepickModel {
    public struct Device: AnyThread {
        /// The machine identifier, such as `iPhone15,2`.
        public var model: String
        public var osVersion: String
        public var osBuild: String
        public var appVersion = ["CFBundleShortVersionString", "CFBundleVersion"]
            .compactMap { Bundle.main.infoDictionary?[$0] as? String }.joined(separator: " ")
        /// Returns the seconds since some fixed moment. Only the differences between its results are used.
        public var clock: @Sendable () -> Double = { Double(DispatchTime.now().uptimeNanoseconds) / 1e9 }

        public static var current: Device {
            var system = utsname()
            uname(&system)
            let machine = withUnsafeBytes(of: system.machine) { String(decoding: $0.prefix { $0 != 0 }, as: UTF8.self) }
            let version = ProcessInfo.processInfo.operatingSystemVersion
            return Device(
                model: machine,
                osVersion: "\(version.majorVersion).\(version.minorVersion).\(version.patchVersion)",
                osBuild: ProcessInfo.processInfo.operatingSystemVersionString)
        }

        /// One of `nominal`, `fair`, `serious` and `critical`.
        public var thermalState: String {
            let names: [ProcessInfo.ThermalState: String] = [.nominal: "nominal", .fair: "fair", .serious: "serious"]
            return names[ProcessInfo.processInfo.thermalState] ?? "critical"
        }

        public var isHot: Bool { ["serious", "critical"].contains(thermalState) }

        public var isSavingPower: Bool {
            guard #available(macOS 12, *) else { return false }
            return ProcessInfo.processInfo.isLowPowerModeEnabled
        }

        public var isSimulator: Bool {
            #if targetEnvironment(simulator)
                return true
            #else
                return false
            #endif
        }

        /// Describes the kind of device. Nothing in the description identifies an individual device.
        public func describe() -> [String: Any] {
            ["platform": "ios", "manufacturer": "Apple", "model": model, "os_version": osVersion, "emulator": isSimulator]
        }

        /// How much more memory the app may use before the system ends it. It is nil on macOS, on a simulator and
        /// before iOS 13.
        fileprivate var spareMemoryMb: Double? {
            #if os(macOS)
                return nil
            #else
                guard #available(iOS 13, tvOS 13, *) else { return nil }
                let bytes = os_proc_available_memory()
                return bytes > 0 ? Double(bytes) / 1_048_576 : nil
            #endif
        }

        /// True if the chip is an A12 or later. The Core ML delegate applies the same rule.
        fileprivate var hasNeuralEngine: Bool {
            ["iPhone": 11, "iPad": 8].contains { family, first in
                model.hasPrefix(family) && Int(model.dropFirst(family.count).prefix { $0 != "," }) ?? 0 >= first
            }
        }

        /// Tests one entry of a device class's `match` or of a step's `requires`. An unknown condition never holds.
        fileprivate func holds(_ condition: String, _ wanted: Value) -> Bool {
            switch (condition, wanted) {
            case ("model", .list(let names)): return names.contains { $0.lowercased() == model.lowercased() }
            case ("manufacturer", .list(let names)): return names.contains { $0.lowercased() == "apple" }
            case ("neural_engine", .bool(let needed)): return !needed || hasNeuralEngine
            case ("min_os", .text(let oldest)):
                return (osVersion + ".0.0").compare(oldest, options: .numeric) != .orderedAscending
            case ("native_api", .bool(let needed)): return !needed
            default: return false
            }
        }
    }

    public struct Storage: AnyThread {
        /// The folder for self-check results, crash counts and the result of `tune`.
        public var state: URL
        /// The folder for compiled Core ML models. The system may delete them.
        public var cache: URL

        public static var standard: Storage {
            func folder(_ kind: FileManager.SearchPathDirectory) -> URL {
                FileManager.default.urls(for: kind, in: .userDomainMask)[0].appendingPathComponent("litepick")
            }
            return Storage(state: folder(.applicationSupportDirectory), cache: folder(.cachesDirectory))
        }
    }
}
