// The SDK reads no variables for its sampler, batches and limits, so the standard ones are read here.
// https://opentelemetry.io/docs/specs/otel/configuration/sdk-environment-variables/
import { diag } from '@opentelemetry/api';
import { getNumberFromEnv, getStringFromEnv } from '@opentelemetry/core';
import {
  AlwaysOffSampler,
  AlwaysOnSampler,
  type BatchSpanProcessorOptions,
  ParentBasedSampler,
  type Sampler,
  type SpanLimits,
  TraceIdRatioBasedSampler,
} from '@opentelemetry/sdk-trace';

const ROOT_SAMPLERS = new Map<string, () => Sampler>([
  ['always_on', () => new AlwaysOnSampler()],
  ['always_off', () => new AlwaysOffSampler()],
  ['traceidratio', () => new TraceIdRatioBasedSampler(numberIn('OTEL_TRACES_SAMPLER_ARG', 0, 1) ?? 1)],
]);

/** Undefined leaves the choice to the SDK, whose default is `parentbased_always_on`. */
export function chosenSampler(): Sampler | undefined {
  const name = getStringFromEnv('OTEL_TRACES_SAMPLER')?.trim().toLowerCase();
  if (name === undefined) return undefined;
  const rootName = name.replace(/^parentbased_/, '');
  const root = ROOT_SAMPLERS.get(rootName)?.();
  if (!root) diag.warn('OTEL_TRACES_SAMPLER is ignored, because it names no sampler that Oncegate has');
  return root && rootName !== name ? new ParentBasedSampler({ root }) : root;
}

export function chosenBatches(): Omit<BatchSpanProcessorOptions, 'exporter'> {
  return {
    scheduledDelayMillis: numberIn('OTEL_BSP_SCHEDULE_DELAY', 0),
    exportTimeoutMillis: numberIn('OTEL_BSP_EXPORT_TIMEOUT', 0),
    maxQueueSize: numberIn('OTEL_BSP_MAX_QUEUE_SIZE', 1),
    maxExportBatchSize: numberIn('OTEL_BSP_MAX_EXPORT_BATCH_SIZE', 1),
  };
}

export function chosenLimits(): SpanLimits {
  const limit = (name: string): number | undefined => numberIn(`OTEL_SPAN_${name}`, 0) ?? numberIn(`OTEL_${name}`, 0);
  return {
    attributeCountLimit: limit('ATTRIBUTE_COUNT_LIMIT'),
    attributeValueLengthLimit: limit('ATTRIBUTE_VALUE_LENGTH_LIMIT'),
  };
}

function numberIn(name: string, least: number, most = 2 ** 31 - 1): number | undefined {
  const value = getNumberFromEnv(name);
  if (value === undefined || (value >= least && value <= most)) return value;
  diag.warn(`${name} is ignored, because it is not from ${least} to ${most}`);
  return undefined;
}
