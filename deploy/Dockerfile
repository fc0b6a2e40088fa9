# The CPU image and the CUDA image. Build them from the top folder of the repository:
#   docker build -f deploy/Dockerfile -t wetread .
#   docker build -f deploy/Dockerfile -t wetread:cuda --build-arg TORCH=cuda .
ARG TORCH=cpu

FROM python:3.11-slim AS base
ENV PATH=/opt/wetread/bin:$PATH PIP_NO_CACHE_DIR=1
# These are the tested versions. Another version of torch may need a newer NVIDIA driver.
ENV TORCH_PACKAGES="torch==2.14.1 torchvision==0.29.1"

FROM base AS torch-cpu
RUN python -m venv /opt/wetread && pip install --index-url https://download.pytorch.org/whl/cpu $TORCH_PACKAGES

# This build brings its own CUDA 13 libraries. The host needs NVIDIA's container toolkit, and driver 580 or later.
FROM base AS torch-cuda
RUN python -m venv /opt/wetread && pip install $TORCH_PACKAGES

FROM torch-${TORCH} AS build
COPY . /source
RUN pip install '/source[postgres,video]'
RUN wetread models pull /opt/wetread/backbones

FROM base
COPY --from=build /opt/wetread /opt/wetread
RUN useradd --uid 10001 --home-dir /var/lib/wetread --no-create-home wetread \
    && install -d -o wetread -g wetread -m 700 /var/lib/wetread
ENV WETREAD_DATA_DIR=/var/lib/wetread/data WETREAD_BACKBONES_DIR=/opt/wetread/backbones WETREAD_LOG_FORMAT=json
USER 10001
VOLUME /var/lib/wetread
EXPOSE 11112
ENTRYPOINT ["wetread"]
CMD ["serve"]
